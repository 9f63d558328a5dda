/** For a `Map` or a `WeakMap`. */
export function getOrAdd<Key, Value>(
  map: Pick<Map<Key, Value>, 'has' | 'get'> & { set(key: Key, value: Value): unknown },
  key: Key,
  create: () => Value,
): Value {
  if (!map.has(key)) map.set(key, create());
  return map.get(key) as Value;
}

/** Keeps the values that were asked for lately: at most twice `limit`, besides those that are busy. */
export class LruCache<Value extends object> {
  private young = new Map<string, Value>();
  private old = new Map<string, Value>();
  private turnAt: number;

  constructor(private readonly limit: number) {
    this.turnAt = limit;
  }

  values(): Value[] {
    return [...this.old.values(), ...this.young.values()];
  }

  deleteIf(test: (value: Value, key: string) => boolean): void {
    for (const map of [this.old, this.young])
      for (const [key, value] of map) if (test(value, key)) map.delete(key);
  }

  get(key: string, create: () => Value): Value {
    let value = this.young.get(key);
    if (value) return value;
    value = this.old.get(key) ?? create();
    if (this.young.size >= this.turnAt) {
      const busy = [...this.old].filter(([, value]) => 'busy' in value && value.busy);
      [this.old, this.young, this.turnAt] = [this.young, new Map(busy), busy.length + this.limit];
    }
    this.young.set(key, value);
    return value;
  }
}
