import { IdGenError } from '../errors.js';

/** An ORM's internals are not what its integration rests on. */
export function unsupportedOrm(orm: string, finding: string): IdGenError {
  return new IdGenError(
    'INVALID_OPTIONS',
    `This ${orm} ${finding}, so IDs could go unfilled. Use a version that nestjs-idgen supports.`,
  );
}
