// A constant route is Bun's fastest, since it runs no script for a request.
const server = Bun.serve({
  hostname: '127.0.0.1',
  port: 0,
  routes: { '/': new Response('Hello, World!') },
});
console.log(`listening on 127.0.0.1:${server.port}`);
