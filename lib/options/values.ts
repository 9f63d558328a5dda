import { z } from 'zod';
import { IdGenError, quote } from '../errors.js';

type Optional<Output, Input> = z.ZodOptional<z.ZodType<Output | undefined, Input | undefined>>;

/** Stray spaces are dropped, and an empty value is as good as none. */
export function tidy(value: unknown): unknown {
  return typeof value === 'string' ? value.trim() || undefined : (value ?? undefined);
}

/** `schema`, after `tidy`. An empty value gets what a `.default()` on the result gives. */
export function tidied<Output, Input>(schema: z.ZodType<Output, Input>): z.ZodType<Output, Input> {
  return z.preprocess<unknown, typeof schema, Input>(tidy, schema);
}

/** A message that says what was given. Never for a value that could hold a password. */
export function mustBe(rule: string): { error: (issue: { input?: unknown }) => string } {
  return {
    error: ({ input }) =>
      input === undefined ? `is missing. It must be ${rule}` : `must be ${rule}, not ${quote(input)}`,
  };
}

function toNumber(value: number | string | undefined): unknown {
  const text = tidy(value);
  return typeof text === 'string' && /^\+?\d+$/.test(text) ? Number(text) : text;
}

/** A whole number, which may be written as text, as it comes from the environment. */
export function whole(min: number, max: number): Optional<number, number | string> {
  const rule = mustBe(`a whole number from ${min} to ${max}`);
  return z.preprocess(toNumber, z.int(rule).min(min, rule).max(max, rule).optional()).optional();
}

/** Text of this shape. */
export function matching(shape: RegExp, rule: string): Optional<string, string> {
  return tidied(z.string(mustBe(rule)).regex(shape, mustBe(rule)).optional()).optional();
}

/** Reads a whole number that may be above 2^53, so long as it has not been through a double. */
export function toBigInt(value: unknown): bigint | undefined {
  if (typeof value === 'bigint') return value;
  if (typeof value === 'string') return /^\s*\d{1,30}\s*$/.test(value) ? BigInt(value) : undefined;
  return Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
}

export function oneOf<const Value extends string | number>(
  values: readonly Value[],
): Optional<Value, Value | `${Value}`> {
  const rule = mustBe(values.map((value) => quote(value)).join(' or '));
  const given = (value: Value | `${Value}` | undefined): unknown => toNumber(value);
  return z.preprocess(given, z.literal(values, rule).optional()).optional();
}

export const flag: Optional<boolean, boolean | string> = z
  .preprocess(
    (value: boolean | string | undefined) => tidy(typeof value === 'object' ? value : value?.toString()),
    z.stringbool(mustBe('true or false')).optional(),
  )
  .optional();

export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `has no option ${issue.keys.map(quote).join(' or ')}. Its options are ${Object.keys(shape).join(', ')}`
        : 'must be an object',
  });
}

export function invalid(option: string, problem: string): IdGenError {
  return new IdGenError('INVALID_OPTIONS', `${option} ${problem}.`, { option });
}

/** Checks the option at `path`, and names the first thing that is wrong with it. */
export function read<Output>(schema: z.ZodType<Output>, value: unknown, path: string): Output {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  // A misspelt name explains any other issue, such as a missing value.
  const issue = error.issues.reduce((first, next) => (next.code === 'unrecognized_keys' ? next : first));
  throw invalid(
    [path, ...issue.path].filter((part) => part !== '').join('.') || 'IdGenModule',
    issue.message,
  );
}
