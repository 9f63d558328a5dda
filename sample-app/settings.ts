import { z } from 'zod';

/** A variable as people write it: spaces around it are dropped, and an empty one counts as not set. */
function variable<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z.preprocess((value) => String(value ?? '').trim() || undefined, schema);
}

const PORT_RULE = 'must be a whole number from 0 to 65535 (0 picks a free port)';
const KEYS_RULE = 'must be one or more keys of 32 or more characters, such as from `openssl rand -hex 32`';

const schema = z.object({
  PORT: variable(
    z
      .string()
      .regex(/^\d+$/, PORT_RULE)
      .transform(Number)
      .pipe(z.number().max(65_535, PORT_RULE))
      .default(3000),
  ),
  // Not HOST: shells and conda set that by themselves, which would open the app to the network.
  LISTEN_ADDRESS: variable(
    z
      .union([z.ipv4(), z.ipv6(), z.literal('localhost')], 'must be an IP address, such as 127.0.0.1')
      .default('127.0.0.1'),
  ),
  REDIS_URL: variable(
    z.url({ protocol: /^rediss?$/, error: 'must be a URL like redis://host:6379' }).optional(),
  ),
  DATABASE_URL: variable(
    z
      .url({ protocol: /^postgres(ql)?$/, error: 'must be a URL like postgres://user@host/database' })
      .optional(),
  ),
  ORDER_ID_KEYS: variable(
    z
      .string()
      .transform((keys) => keys.split(/[\s,]+/).filter(Boolean))
      .refine((keys) => keys.length > 0 && keys.every((key) => key.length >= 32), KEYS_RULE)
      .optional(),
  ),
  ID_STORE: variable(
    z
      .string()
      .toLowerCase()
      .pipe(z.enum(['redis', 'memory'], 'must be redis or memory'))
      .default('redis'),
  ),
});

export type Settings = z.output<typeof schema>;

/** Checks the environment. A refusal names the variable and never its value, which may hold a password. */
export function readSettings(environment: Record<string, unknown>): Settings {
  const { data, error } = schema.safeParse(environment);
  if (error) throw new Error(error.issues.map(({ path, message }) => `${path.join()} ${message}.`).join(' '));
  if (data.ID_STORE === 'memory' && data.REDIS_URL) {
    throw new Error('ID_STORE is memory, so REDIS_URL would be ignored. Unset one of them.');
  }
  return data;
}
