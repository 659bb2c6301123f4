// An OpenID Connect provider on loopback. Its own sign-in page takes any password.
const { readFileSync } = require("node:fs");
const { createServer } = require("node:https");
const { Provider } = require("oidc-provider");

const { PORT, CERT_FILE, KEY_FILE, CLIENT_SECRET, REDIRECT_URI } = process.env;

const accounts = {
  mei: { role: "creator", mid: "9007199254740993" },
  ann: { role: ["staff", "reviewer"] },
  guest: {},
};

const provider = new Provider(`https://127.0.0.1:${PORT}`, {
  clients: [{ client_id: "studio", client_secret: CLIENT_SECRET, redirect_uris: [REDIRECT_URI] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["role", "mid"] },
  // Otherwise a scope's claims are left out of the ID token, and only the UserInfo endpoint has them.
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
});

createServer({ cert: readFileSync(CERT_FILE), key: readFileSync(KEY_FILE) }, provider.callback()).listen(PORT, "127.0.0.1");
