import type { Log } from '../plumbing/monitor.js';

/** A log that keeps the warnings for the command to show, and drops the rest. */
export class Warnings implements Log {
  private readonly messages: string[] = [];

  /** Those since the last time. */
  take(): string[] {
    return this.messages.splice(0);
  }

  warn(message: string): void {
    this.messages.push(message);
  }

  log(): void {}

  debug(): void {}
}
