import { Catch, ServiceUnavailableException } from '@nestjs/common';
import type { ArgumentsHost } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { IdGenError } from 'nestjs-idgen';
import type { IdGenErrorCode } from 'nestjs-idgen';

const PASSING: readonly IdGenErrorCode[] = [
  'STORE_UNAVAILABLE',
  'LEDGER_UNAVAILABLE',
  'TIMEOUT',
  'TOO_MANY_PENDING',
  'NO_TICKET',
];

/** Answers 503 while a store is away. The error's own message names servers, so clients get only its code. */
@Catch(IdGenError)
export class IdGenErrorFilter extends BaseExceptionFilter {
  override catch(error: IdGenError, host: ArgumentsHost): void {
    const busy = new ServiceUnavailableException(
      `No ID can be issued now (${error.code}). Try again shortly.`,
    );
    super.catch(PASSING.includes(error.code) ? busy : error, host);
  }
}
