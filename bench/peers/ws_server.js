// Echoes each message, or at /room sends it to everyone.
const { WebSocketServer } = require('ws');

const server = new WebSocketServer({ host: '127.0.0.1', port: 0, backlog: 4096 }, () =>
  console.log(`listening on 127.0.0.1:${server.address().port}`));
server.on('connection', (peer, request) => {
  const audience = request.url === '/room' ? server.clients : [peer];
  peer.on('message', (data, binary) => {
    for (const each of audience) each.send(data, { binary });
  });
  peer.on('error', () => {});
});
