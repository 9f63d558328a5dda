import {
  HttpException,
  Injectable,
  Logger,
  ServiceUnavailableException,
  UnprocessableEntityException,
} from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { IdGenError } from 'nestjs-idgen';
import { catchError, type Observable, timeout } from 'rxjs';
import { DatabaseHealth } from './database/database.health.js';

/** Above the 5 s in which the module and the database's pool give their own reasons. */
export const REQUEST_TIMEOUT_MS = 7000;
/** A commit that began in time gets this much longer. */
const COMMIT_MS = 1000;

/** The SQLSTATE classes of a lost connection, a deadlock, a lack of resources and a shutdown, and socket errors. */
const INTERRUPTED = /^(08|40|53|57|ECONN|EPIPE|ETIMEDOUT)/;
/** The errors of pg and TypeORM that have no code, for a full pool and a lost connection. */
const NO_CONNECTION = /timeout exceeded|Connection terminated|not queryable|runner already released/;

/** Gives errors their status. An outage is a 503 in other words, because its error names servers. */
@Injectable()
export class ErrorsInterceptor implements NestInterceptor {
  private readonly logger = new Logger('Outage');

  constructor(private readonly database: DatabaseHealth) {}

  intercept(_: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle().pipe(
      timeout(REQUEST_TIMEOUT_MS + COMMIT_MS),
      catchError(async (error: Error) => {
        throw await this.replyTo(error);
      }),
    );
  }

  private async replyTo(error: Error): Promise<Error> {
    if (error instanceof HttpException) return error;
    if (error instanceof IdGenError && ['INVALID_SERIES', 'COUNTER_EXHAUSTED'].includes(error.code)) {
      // The series is wrong, or its numbers have grown too long. The message suits the person who typed it.
      const reply = { statusCode: 422, error: 'Unprocessable Entity', message: error.message };
      return new UnprocessableEntityException({ ...reply, field: error.facts.field });
    }
    const cause = await (error instanceof IdGenError ? this.ofIds(error) : this.ofDatabase(error));
    if (!cause) return error;
    this.logger.warn(error.message);
    return new ServiceUnavailableException(`${cause} Try again shortly.`);
  }

  private async ofIds({ code, facts }: IdGenError): Promise<string | undefined> {
    const server = 'host' in facts ? 'Redis' : 'The database';
    switch (code) {
      case 'STORE_UNAVAILABLE':
      case 'NO_TICKET':
        return `Redis is ${facts.cause ?? 'unavailable'}.`;
      case 'LEDGER_UNAVAILABLE':
        return (await this.database.findProblem()) ?? 'The database is busy.';
      case 'AUTH_FAILED':
        return `${server} asks for a password that this app does not have.`;
      case 'PERMISSION_DENIED':
        return `${server} denies this app a right that it needs.`;
      case 'TIMEOUT':
      case 'TOO_MANY_PENDING':
      case 'NOT_READY':
      case 'CLOCK_SKEW':
      case 'STATE_MISMATCH':
      case 'CLOSED':
        return `No ID can be issued now (${code}).`;
      default:
        return undefined;
    }
  }

  private async ofDatabase({ name, code, message }: NodeJS.ErrnoException): Promise<string | undefined> {
    if (name === 'TimeoutError') return 'The database is slow.';
    const isPassing = INTERRUPTED.test(code ?? '') || NO_CONNECTION.test(message);
    return (await this.database.findProblem()) ?? (isPassing ? 'The database is busy.' : undefined);
  }
}
