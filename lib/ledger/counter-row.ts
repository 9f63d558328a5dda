// What a counter's row of the ledger means.
import type { Reservation } from './ledger.js';

/** A counter's numbers are `start + n * step`. */
export interface CounterRule {
  readonly start: bigint;
  readonly step: number;
  /** Where a count that has no number yet begins, if that is above `start`. It never moves one that has begun. */
  readonly first?: bigint;
}

/** `scope` and `period` are empty where there is none. */
export interface CounterName {
  readonly tag: string;
  readonly scope: string;
  readonly period: string;
}

/** What all counters of one declaration have in common. */
export interface CounterKind {
  readonly step: number;
  /** The date part with which the count restarts, or `''`. */
  readonly unit: string;
  /** The longest that a period lasts, or 0. */
  readonly periodMs: number;
}

export function counterRow(namespace: string, { tag, scope, period }: CounterName): string {
  return JSON.stringify([namespace, tag, scope, period]);
}

export function readCounterRow(row: string): CounterName {
  const [, tag = '', scope = '', period = '']: string[] = JSON.parse(row);
  return { tag, scope, period };
}

/** What the names of all rows start with that have these parts first. */
export function prefixOf(...parts: unknown[]): string {
  return `${JSON.stringify(parts).slice(0, -1)},`;
}

/** Holds the last day that a `chronological` counter has numbered, as `yyyyMMdd`. */
export function dayRow(namespace: string, { tag, scope, period }: CounterName): string {
  return JSON.stringify([namespace, [tag, scope], 'day', period]);
}

/** Holds the number with which a gapless counter began, where a series chose it. */
export function firstRow(namespace: string, { tag, scope, period }: CounterName): string {
  return JSON.stringify([namespace, [tag, scope], 'first', period]);
}

/** Is 1 once the option `default` has taken the tag on. */
export function defaultRow(namespace: string, tag: string): string {
  return JSON.stringify([namespace, [tag], 'default']);
}

/** The order of a ledger's names: by their bytes in UTF-8. */
export function byteOrder(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

export function max(a: bigint, b: bigint): bigint {
  return a > b ? a : b;
}

/** Asks for a range above `floor` that holds exactly `count` of the rule's numbers. */
export function reservationOf({ start, step }: CounterRule, floor: bigint, count: number): Reservation {
  return { floor: max(floor, start - 1n), size: BigInt(count) * BigInt(step) };
}

/** The rule's lowest number above `last`. */
export function numberAbove({ start, step }: CounterRule, last: bigint): bigint {
  return last < start ? start : last + BigInt(step) - ((last - start) % BigInt(step));
}
