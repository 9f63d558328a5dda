interface Part {
  stop(): Promise<void>;
}

export async function stopAll(parts: (Part | undefined)[]): Promise<void> {
  await Promise.all(parts.map((part) => part?.stop()));
}

/** As `Promise.all`, but when one part fails to start it stops the rest, which would keep Jest from ending. */
export async function startAll<T extends (Promise<Part> | undefined)[] | []>(starting: T) {
  const results = await Promise.allSettled<(Promise<Part> | undefined)[]>(starting);
  if (results.some(({ status }) => status === 'rejected')) {
    await stopAll(results.map((result) => (result.status === 'fulfilled' ? result.value : undefined)));
  }
  return Promise.all(starting);
}
