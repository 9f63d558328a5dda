import { once } from 'node:events';
import type { IdGenError } from '../errors.js';

const ROWS_PER_WRITE = 4096;

/** Results go to standard output and all else to standard error, a line each, as text or as JSON. */
export class Output {
  constructor(private readonly json: boolean) {}

  /** Waits for a slow reader, so that nothing piles up in memory. */
  async rows<Row>(rows: readonly Row[], toText: (row: Row) => string): Promise<void> {
    const toLine = (row: Row): string => `${this.json ? JSON.stringify(row) : toText(row)}\n`;
    for (let from = 0; from < rows.length; from += ROWS_PER_WRITE) {
      const lines = rows.slice(from, from + ROWS_PER_WRITE).map(toLine);
      if (!process.stdout.write(lines.join(''))) await once(process.stdout, 'drain');
    }
  }

  error({ code, message }: IdGenError, line?: number): void {
    const place = line === undefined ? '' : `line ${line}: `;
    this.aside({ error: code, message, line }, `${code}: ${place}${message}`);
  }

  warning(message: string): void {
    this.aside({ warning: message }, `warning: ${message}`);
  }

  private aside(fields: object, text: string): void {
    process.stderr.write(`${this.json ? JSON.stringify(fields) : `idgen: ${text}`}\n`);
  }
}
