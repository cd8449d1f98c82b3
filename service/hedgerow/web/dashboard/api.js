// Reads the HTTP API. Paths are relative, so the dashboard also works behind a proxy, under any path.

const STORED = "hedgerow-key";

export const key = {
  get: () => sessionStorage.getItem(STORED),
  set: (secret) => sessionStorage.setItem(STORED, secret),
  forget: () => sessionStorage.removeItem(STORED),
};

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function get(path, parameters) {
  const response = await fetch(`v1/${path}?${new URLSearchParams(parameters)}`, {
    headers: key.get() ? { Authorization: `Bearer ${key.get()}` } : {},
    signal: AbortSignal.timeout(30_000),
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail ?? `status ${response.status}`);
}

/** The name goes in the query, as a browser would drop the names "." and ".." from a path. */
export const getOf = (tenant, part, parameters) => get(`tenants/-${part}`, { tenant, ...parameters });
