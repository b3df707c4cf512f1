// Serves the files of a directory. A PUT must carry the file that it names.
const cluster = require('cluster');
const fs = require('fs');
const http = require('http');
const path = require('path');
const { pipeline } = require('stream');

const server = http.createServer((request, response) => {
  const size = path.basename(request.url);
  const file = path.join(process.argv[2], size);
  const parts = [];
  request.on('data', (part) => parts.push(part)).on('end', () => {
    const intact = request.method !== 'PUT' || Buffer.concat(parts).equals(fs.readFileSync(file));
    response.writeHead(intact ? 200 : 400, { 'Content-Length': size });
    pipeline(fs.createReadStream(file), response, () => {});
  });
});

if (process.argv[3] === 'cluster' && cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  server.listen(80);
}
