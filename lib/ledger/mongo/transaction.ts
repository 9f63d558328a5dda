import type { mongo } from 'mongoose';
import { IdGenError } from '../../errors.js';

/**
 * An object that stands for the session's latest transaction: the driver makes a new one for each, also at each retry of
 * `withTransaction`. It is not part of the driver's public API.
 */
export function transactionOf(session: mongo.ClientSession): object {
  const transaction = Reflect.get(session, 'transaction') as object | undefined;
  if (transaction) return transaction;
  const message = "This version of the MongoDB driver does not tell a session's transactions apart.";
  throw new IdGenError('INVALID_OPTIONS', message);
}
