/** Gives what `read` makes of the command line, or ends the process with the reason and the usage. */
export function readFlags<T extends object>(usage: string, read: () => T): T {
  try {
    const flags = read();
    if (!('help' in flags && flags.help)) return flags;
    console.log(usage);
    return process.exit(0);
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${usage}`);
    return process.exit(2);
  }
}
