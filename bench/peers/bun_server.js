// Echoes each message, or at /room publishes it to everyone.
const server = Bun.serve({
  hostname: '127.0.0.1',
  port: 0,
  fetch(request, self) {
    self.upgrade(request, { data: request.url.endsWith('/room') });
  },
  websocket: {
    open(peer) {
      if (peer.data) peer.subscribe('room');
    },
    message(peer, data) {
      if (peer.data) server.publish('room', data);
      else peer.send(data);
    },
  },
});
console.log(`listening on 127.0.0.1:${server.port}`);
