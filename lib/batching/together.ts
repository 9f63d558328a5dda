type Send<Item> = (items: Item[]) => void;

/** What the running `together` has collected, by the function that will send it. */
let collected: Map<Send<never>, unknown[]> | undefined;

/**
 * Runs `work`, and sends what it gave to `collect` as soon as it returns. Nothing is awaited in between, so the items
 * leave in the caller's async context, and never with those of another caller.
 */
export function together<T>(work: () => T): T {
  if (collected) return work();
  const lists = (collected = new Map<Send<never>, unknown[]>());
  try {
    return work();
  } finally {
    collected = undefined;
    for (const [send, items] of lists) send(items as never[]);
  }
}

/** Sends the item at once, or inside `together` with the others that have the same `send`. `send` must not throw. */
export function collect<Item>(item: Item, send: Send<Item>): void {
  if (!collected) return send([item]);
  const items = collected.get(send);
  if (items) items.push(item);
  else collected.set(send, [item]);
}
