// ws_peer.js talk URL [ORIGIN]: sends some messages, and prints what came back as JSON.
// ws_peer.js wait URL: prints "open", and then how the connection closed.
// ws_peer.js serve: prints its port, and echoes one client's messages in fragments, with pings.
const WebSocket = require('ws');

const [mode, url, origin] = process.argv.slice(2);

function serve() {
  const server = new WebSocket.Server({ host: '127.0.0.1', port: 0 }, () =>
    console.log(server.address().port));
  server.on('connection', (peer) => {
    peer.on('message', (data, binary) => {
      peer.send(data.subarray(0, 3), { binary, fin: false });
      peer.ping('between');
      peer.once('pong', () => peer.send(data.subarray(3), { binary }));
    });
    peer.on('close', () => server.close());
  });
}

function connect() {
  const large = require('node:crypto').randomBytes(5e6);
  const seen = { messages: [] };
  const peer = new WebSocket(url, { origin });
  peer.on('open', () => {
    seen.extensions = peer.extensions;
    if (mode === 'wait') return console.log('open');
    peer.send('naïve');
    for (const size of [0, 70000, 5e6]) peer.send(large.subarray(0, size));
    peer.send('in ', { fin: false });
    peer.ping('there?');
    peer.send('three ', { fin: false });
    peer.send('parts');
    peer.close(4000, 'bye');
  });
  peer.on('message', (data, binary) =>
    seen.messages.push(binary ? data.equals(large.subarray(0, data.length)) && data.length : `${data}`));
  peer.on('pong', (data) => (seen.pong = `${data}`));
  peer.on('error', (failure) => (seen.error = failure.message));
  peer.on('close', (code, reason) => console.log(JSON.stringify({ ...seen, close: [code, `${reason}`] })));
}

mode === 'serve' ? serve() : connect();
