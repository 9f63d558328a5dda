interface Item {
  reject(error: unknown): void;
}

type Send<One> = (items: One[]) => void;

interface Group {
  /** What has been collected, by the function that will send it. */
  readonly lists: Map<Send<never>, Item[]>;
  refusal?: { error: unknown };
}

let running: Group | undefined;

/**
 * Runs `work`, and sends what it gave to `collect` as soon as it returns. Nothing is awaited in between, so the items
 * leave in the caller's async context, and never with those of another caller.
 */
export function together<T>(work: () => T): T {
  if (running) return work();
  const group: Group = (running = { lists: new Map() });
  try {
    return work();
  } finally {
    running = undefined;
    for (const [send, items] of group.lists) {
      if (group.refusal) for (const item of items) item.reject(group.refusal.error);
      else send(items as never[]);
    }
  }
}

/** Sends the item at once, or inside `together` with the others that have the same `send`. `send` must not throw. */
export function collect<One extends Item>(item: One, send: Send<One>): void {
  if (!running) return send([item]);
  const items = running.lists.get(send);
  if (items) items.push(item);
  else running.lists.set(send, [item]);
}

/** Inside `together`, a call that is refused takes the others with it. Their numbers would be stored by nobody. */
export function refuseOthers(error: unknown): void {
  if (running) running.refusal ??= { error };
}
