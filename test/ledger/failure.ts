import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { IdGenError, type IdGenErrorCode } from '../../lib/errors.js';

/** The action must fail with this code, and with no trace of the password, plain or encoded. */
export async function expectFailure(action: () => unknown, code: IdGenErrorCode, password: string) {
  const error = await Promise.resolve()
    .then(action)
    .catch((error) => error);
  expect(error).toBeInstanceOf(IdGenError);
  expect({ code: error.code, message: error.message }).toMatchObject({ code });
  const everything = inspect(error, { depth: null, showHidden: true });
  expect(everything).not.toContain(password);
  expect(everything).not.toContain(encodeURIComponent(password));
  return error as IdGenError;
}
