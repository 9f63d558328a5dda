import { IdGenError } from '../errors.js';
import type { Monitor } from '../generators/monitor.js';
import { closedError } from '../generators/retrier.js';
import type { Id } from '../id/run.js';
import {
  type IdType,
  MAX_COUNT,
  readCall,
  readObject,
  readTag,
  readWhole,
  wrongArgument,
} from './arguments.js';
import type { Generator, Route } from './generator.js';

/** Takes each call for an ID to its tag's generator. */
export class Issuer {
  /** The routes of plain calls for strings, which are most calls. Only tags that were declared get one. */
  private readonly syncRoutes = new Map<unknown, Route>();
  private closed = false;

  constructor(
    private readonly declared: ReadonlyMap<string, Generator>,
    private readonly fallback: Generator,
    private readonly timeoutMs: number,
    private readonly monitor: Monitor,
  ) {}

  next(tag: unknown, as: IdType, options: unknown): Promise<Id> {
    try {
      const known = options === undefined && as === 'string' ? this.syncRoutes.get(tag) : undefined;
      const { batcher, reader, atLeast } = known ?? this.route(tag, as, options, false);
      return batcher.take(reader, undefined, atLeast) as Promise<Id>;
    } catch (error) {
      return Promise.reject(this.monitor.failed(error));
    }
  }

  nextSync(tag: unknown, options: unknown): string {
    try {
      const known = options === undefined ? this.syncRoutes.get(tag) : undefined;
      const { batcher, reader } = known ?? this.route(tag, 'string', options, true);
      return batcher.takeSync(reader) as string;
    } catch (error) {
      throw this.monitor.failed(error);
    }
  }

  nextMany(tag: unknown, givenCount: unknown, options: { as?: IdType } | undefined): Promise<Id[]> {
    try {
      const { as = 'string', ...rest } = options === undefined ? {} : readObject(options);
      if (!['string', 'bigint', 'number'].includes(as))
        throw wrongArgument('as', 'string, bigint or number', as);
      const count = Number(readWhole('count', givenCount, BigInt(MAX_COUNT)));
      const { batcher, reader, atLeast } = this.route(tag, as, rest, false);
      this.checkPace(this.generatorOf(readTag(tag)), count);
      return count === 0 ? Promise.resolve([]) : (batcher.take(reader, count, atLeast) as Promise<Id[]>);
    } catch (error) {
      return Promise.reject(this.monitor.failed(error));
    }
  }

  generatorOf(tag: string): Generator {
    return this.declared.get(tag) ?? this.fallback;
  }

  close(): void {
    this.closed = true;
    this.syncRoutes.clear();
  }

  private route(givenTag: unknown, as: IdType, options: unknown, sync: boolean): Route {
    if (this.closed) throw closedError();
    const tag = readTag(givenTag);
    const generator = this.generatorOf(tag);
    if (sync && !generator.worksFromMemory) {
      throw generator.unfit(
        'nextSync',
        'snowflake, segment and uuid',
        'It needs Redis for each call: use next().',
      );
    }
    const route = generator.route(tag, as, readCall(options));
    const plain = options === undefined && as === 'string' && generator.worksFromMemory;
    if (plain && (givenTag === undefined || this.declared.has(givenTag as string)))
      this.syncRoutes.set(givenTag, route);
    return route;
  }

  /** A count that the clock cannot give in time would hold up every other caller, only to fail. */
  private checkPace({ codec: { scheme }, worksFromMemory }: Generator, count: number): void {
    if (!scheme || worksFromMemory || count <= scheme.sequences * this.timeoutMs) return;
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `This tag has ${scheme.sequences} IDs a millisecond, so ${count} take longer than timeoutMs (${this.timeoutMs}). ` +
        'Ask for fewer at a time.',
      { argument: 'count' },
    );
  }
}
