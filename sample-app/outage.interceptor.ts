import { HttpException, Injectable, ServiceUnavailableException } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { IdGenError, type IdGenErrorCode } from 'nestjs-idgen';
import { catchError, type Observable, timeout, TimeoutError } from 'rxjs';
import { DatabaseHealth } from './database/database.health.js';

/** Above the 5 s in which the module and the database's pool give their own reasons. */
const REQUEST_TIMEOUT_MS = 8000;

const TRANSIENT: readonly IdGenErrorCode[] = [
  'STORE_UNAVAILABLE',
  'LEDGER_UNAVAILABLE',
  'TIMEOUT',
  'TOO_MANY_PENDING',
  'NO_TICKET',
];

/** The SQLSTATE classes of a lost connection, a lack of resources and a shutdown, and Node's socket errors. */
const INTERRUPTED = /^(08|53|57|ECONN|EPIPE)/;

/** Answers 503 while Redis or the database is away. Their errors name servers, so clients get other words. */
@Injectable()
export class OutageInterceptor implements NestInterceptor {
  constructor(private readonly database: DatabaseHealth) {}

  intercept(_: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle().pipe(
      timeout(REQUEST_TIMEOUT_MS),
      catchError(async (error: NodeJS.ErrnoException) => {
        const reason = await this.outageBehind(error);
        throw reason ? new ServiceUnavailableException(`${reason} Try again shortly.`) : error;
      }),
    );
  }

  private async outageBehind(error: NodeJS.ErrnoException): Promise<string | undefined> {
    if (error instanceof HttpException) return undefined;
    if (error instanceof IdGenError && TRANSIENT.includes(error.code)) {
      return `No ID can be issued now (${error.code}).`;
    }
    if (error instanceof TimeoutError) return 'The database is slow, and may still carry out this request.';
    const problem = await this.database.findProblem();
    return problem ?? (INTERRUPTED.test(error.code ?? '') ? 'The database was interrupted.' : undefined);
  }
}
