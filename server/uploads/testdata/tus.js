// node tus.js ENDPOINT TOKEN FILE uploads a file with tus-js-client, and prints the upload's address.
const fs = require("node:fs");
const tus = require("tus-js-client");

const [endpoint, token, path] = process.argv.slice(2);
const upload = new tus.Upload(fs.createReadStream(path), {
  endpoint,
  headers: { Authorization: `Bearer ${token}` },
  metadata: { filename: path, filetype: "video/mp4" },
  retryDelays: Array(300).fill(100),
  onSuccess: () => console.log(upload.url),
  onError: (error) => {
    console.error(error);
    process.exit(1);
  },
});
upload.start();
