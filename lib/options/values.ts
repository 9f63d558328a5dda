import { z } from 'zod';
import { IdGenError, quote } from '../errors.js';

/** Stray spaces are dropped, and an empty value is as good as none. */
export function tidy(value: unknown): unknown {
  return typeof value === 'string' ? value.trim() || undefined : (value ?? undefined);
}

export function tidied<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z.preprocess(tidy, schema);
}

/** A message that says what was given. Never for a value that could hold a password. */
export function mustBe(rule: string): { error: (issue: { input?: unknown }) => string } {
  return {
    error: ({ input }) =>
      input === undefined ? `is missing. It must be ${rule}` : `must be ${rule}, not ${quote(input)}`,
  };
}

function toNumber(value: unknown): unknown {
  const text = tidy(value);
  return typeof text === 'string' && /^\+?\d+$/.test(text) ? Number(text) : text;
}

export function whole(min: number, max: number): z.ZodType<number | undefined> {
  const fits = (value: unknown): boolean =>
    Number.isInteger(value) && Number(value) >= min && Number(value) <= max;
  return z.preprocess(
    toNumber,
    z.custom<number>(fits, mustBe(`a whole number from ${min} to ${max}`)).optional(),
  );
}

/** Reads a whole number that may be above 2^53, so long as it has not been through a double. */
export function toBigInt(value: unknown): bigint | undefined {
  if (typeof value === 'bigint') return value;
  if (typeof value === 'string') return /^\s*\d{1,30}\s*$/.test(value) ? BigInt(value) : undefined;
  return Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
}

export function oneOf<const Value extends string | number>(
  values: readonly Value[],
): z.ZodType<Value | undefined> {
  const rule = values.map((value) => quote(value)).join(' or ');
  return z.preprocess(toNumber, z.literal(values, mustBe(rule)).optional());
}

export const flag = z.preprocess(
  (value) => tidy(typeof value === 'boolean' || typeof value === 'number' ? String(value) : value),
  z.stringbool(mustBe('true or false')).optional(),
);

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
  const issue = error.issues.find(({ code }) => code === 'unrecognized_keys') ?? error.issues[0]!;
  throw invalid(
    [path, ...issue.path].filter((part) => part !== '').join('.') || 'IdGenModule',
    issue.message,
  );
}
