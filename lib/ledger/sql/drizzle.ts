// Drizzle's `tx` does not say that it has ended, and goes on sending statements to the connection that it had.

interface Transaction {
  /** 0 for a transaction, and more for a savepoint in one. */
  nestedIndex?: number;
  execute(query?: { queryChunks?: { value?: unknown }[] }): unknown;
}

const watched = new WeakSet<object>();
const ended = new WeakSet<object>();

function isEnd({ nestedIndex }: Transaction, sql: string): boolean {
  if (!nestedIndex) return sql === 'commit' || sql === 'rollback';
  return sql === `release savepoint sp${nestedIndex}` || sql === `rollback to savepoint sp${nestedIndex}`;
}

/** Drizzle ends a transaction through its own `execute`. From now on, all transactions of this class note that. */
function watch(prototype: Transaction): void {
  watched.add(prototype);
  const { execute } = prototype;
  prototype.execute = function (this: Transaction, ...args) {
    const text = args[0]?.queryChunks?.[0]?.value;
    if (Array.isArray(text) && isEnd(this, text[0])) ended.add(this);
    return execute.apply(this, args);
  };
}

export function hasDrizzleEnded(transaction: object): boolean {
  const prototype: Transaction = Object.getPrototypeOf(transaction);
  if (!watched.has(prototype)) watch(prototype);
  return ended.has(transaction);
}
