// Asks the service for a screen. Paths are relative, so the dashboard also works behind a proxy, under any path.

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

export async function screenAt(place, signal) {
  const response = await fetch(`view/${place.tenant ? "tenant" : "overview"}?${new URLSearchParams(place)}`, {
    headers: key.get() ? { Authorization: `Bearer ${key.get()}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(30_000)]),
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail ?? `status ${response.status}`);
}
