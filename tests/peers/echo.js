// An echo server: in one process, or with `cluster` in two workers that are handed each socket.
const cluster = require('cluster');
const net = require('net');

if (process.argv[2] === 'cluster' && cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  net.createServer({ noDelay: true }, (socket) => socket.pipe(socket)).listen(7000);
}
