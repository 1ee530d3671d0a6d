// Requests to the server. Paths are relative, so that the page also works under a proxy's prefix.

import { element } from "./elements.js";

const TOKEN = "roadeta-token";
let signingIn;  // one dialog, however many requests were refused

/** The JSON of the answer. It asks for the token if the server wants one, and throws the server's reason for a refusal. */
export async function ask(method, path, body) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = { ...(body && { "Content-Type": "application/json" }), ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
      throw new Error("The server does not answer.");
    });
    if (response.status === 401) {
      if (token === sessionStorage.getItem(TOKEN)) await (signingIn ??= signIn(Boolean(token)));
      continue;
    }
    const answer = await response.json().catch(() => undefined);
    if (response.ok) return answer;
    throw new Error(answer?.message ?? `The server answered with status ${response.status}.`);
  }
}

async function signIn(wasRefused) {
  const dialog = element("sign-in"), input = element("token");
  element("refused").hidden = !wasRefused;
  dialog.showModal();
  await new Promise((closed) => { dialog.onclose = closed; });
  sessionStorage.setItem(TOKEN, input.validity.valid ? input.value.trim() : "");
  [input.value, signingIn] = ["", undefined];
}
