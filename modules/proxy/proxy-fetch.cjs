// Leads fetch() through the cage's proxy on versions of Node that ignore NODE_USE_ENV_PROXY.
'use strict';

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const OWN_LOOPBACK = ['localhost', '127.0.0.1', '::1'];
const proxyPort = Number(process.env.CAGESTACK_PROXY_PORT);

function openSocket(host, port) {
  const { once } = require('node:events');
  if (OWN_LOOPBACK.includes(host)) {
    const socket = require('node:net').connect({ host, port, autoSelectFamily: true });
    return once(socket, 'connect').then(() => socket);
  }
  const path = host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
  const request = require('node:http').request({
    host: '127.0.0.1', port: proxyPort, method: 'CONNECT', path, headers: { host: path }, agent: false,
  });
  return once(request.end(), 'connect').then(([response, socket]) => {
    if (response.statusCode === 200) return socket;
    socket.destroy();
    throw new Error(`${path}: ${response.statusCode} ${response.statusMessage}`);
  });
}

async function connect({ hostname, protocol, port, servername }) {
  const secure = protocol === 'https:';
  const socket = await openSocket(hostname, Number(port) || (secure ? 443 : 80));
  socket.setNoDelay(true);
  if (!secure) return socket;
  const name = servername || (require('node:net').isIP(hostname) ? undefined : hostname);
  const tls = require('node:tls').connect({ socket, host: hostname, servername: name, ALPNProtocols: ['http/1.1'] });
  await require('node:events').once(tls, 'secureConnect');
  return tls;
}

// Node loads its HTTP client on first use, and so does this, to keep start-up short.
function wrapFetch(original) {
  let dispatcher;
  globalThis.fetch = function fetch(input, options) {
    void globalThis.Headers; // loads the client, which makes the default dispatcher
    const current = globalThis[DISPATCHER];
    if (!dispatcher && current?.constructor.name === 'Agent') {
      dispatcher = new current.constructor({
        connect: (target, done) => { connect(target).then((socket) => done(null, socket), done); },
      });
      globalThis[DISPATCHER] = dispatcher;
    }
    return original(input, options);
  };
}

if (proxyPort && globalThis.fetch && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  wrapFetch(globalThis.fetch);
}
