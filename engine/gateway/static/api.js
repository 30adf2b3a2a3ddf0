// Calls the gateway. The token lasts as long as the tab.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token);

export async function call(path, body) {
  const answer = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 30_000 : 10_000),
  });
  const result = await answer.json();
  if (!answer.ok) throw new Refusal(answer.status, result.error);
  return result;
}
