export type IdGenErrorCode =
  | 'INVALID_OPTIONS'
  | 'INVALID_ARGUMENT'
  | 'INVALID_ID'
  | 'INVALID_SERIES'
  | 'WRONG_STRATEGY'
  | 'UNSAFE_NUMBER'
  | 'MISSING_PEER'
  | 'AUTH_FAILED'
  | 'PERMISSION_DENIED'
  | 'STATE_MISMATCH'
  | 'STORE_UNAVAILABLE'
  | 'LEDGER_UNAVAILABLE'
  | 'TIMEOUT'
  | 'TOO_MANY_PENDING'
  | 'CLOCK_SKEW'
  | 'NO_TICKET'
  | 'NOT_READY'
  | 'TIME_EXHAUSTED'
  | 'COUNTER_EXHAUSTED'
  | 'CLOSED';

/** Plain values only, so that an error is safe to log and to serialise. */
export type Facts = Readonly<Record<string, string | number | boolean | undefined>>;

/** Every failure of this package. The message gives the cause and what to do next. */
export class IdGenError extends Error {
  override readonly name = 'IdGenError';

  constructor(
    readonly code: IdGenErrorCode,
    message: string,
    readonly facts: Facts = {},
  ) {
    super(message);
  }
}

export function closedError(): IdGenError {
  return new IdGenError('CLOSED', 'The app has shut down, and its ID generators with it.');
}

const TRANSIENT: readonly IdGenErrorCode[] = ['STORE_UNAVAILABLE', 'LEDGER_UNAVAILABLE'];

/** Whether the same request may work if it is sent again. */
export function isTransient(error: unknown): error is IdGenError {
  return error instanceof IdGenError && TRANSIENT.includes(error.code);
}

const QUOTE_LIMIT = 64;

/** Shows a caller's value in a message: short, on one line, and with no look inside objects. */
export function quote(value: unknown): string {
  if (typeof value === 'string') {
    return JSON.stringify(value.slice(0, QUOTE_LIMIT)) + (value.length > QUOTE_LIMIT ? '...' : '');
  }
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return String(value).slice(0, QUOTE_LIMIT);
}

/**
 * The text of a driver's error, with the given passwords blanked. The error itself is never kept as a
 * `cause`: drivers attach the failed command and their settings to it.
 */
export function reasonOf(error: unknown, passwords: readonly string[] = []): string {
  const { message, code } = Object(error) as { message?: unknown; code?: unknown };
  // Redis quotes the arguments of a command that it does not know, and may cut a password short there.
  const text = String(message || code || error).replace(/, with args beginning with.*/s, '');
  return passwords.reduce((safe, password) => (password ? safe.replaceAll(password, '***') : safe), text);
}
