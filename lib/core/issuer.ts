import { IdGenError } from '../errors.js';
import type { Monitor } from '../batching/monitor.js';
import { closedError } from '../batching/retrier.js';
import type { Id } from '../id/run.js';
import { type IdType, readCall, readCount, readObject, readTag, wrongArgument } from './arguments.js';
import type { Generator, Route } from './generator.js';

const MAX_KEPT_ROUTES = 1000;

/** Takes each call for an ID to its tag's generator. */
export class Issuer {
  /** The routes of calls for strings with no options, which are most calls. */
  private readonly plainRoutes = new Map<unknown, Route>();
  /** The last of them that was used, which saves a loop its look-ups. */
  private lastTag: unknown = undefined;
  private lastRoute: Route | undefined = undefined;
  private closed = false;

  constructor(
    private readonly declared: ReadonlyMap<string, Generator>,
    private readonly fallback: Generator,
    private readonly timeoutMs: number,
    private readonly monitor: Monitor,
  ) {}

  next(tag: unknown, as: IdType, options: unknown): Promise<Id> {
    try {
      const { batcher, formatter, atLeast } = this.route(tag, as, options);
      return batcher.take(formatter, undefined, atLeast) as Promise<Id>;
    } catch (error) {
      return Promise.reject(this.monitor.failed(error));
    }
  }

  nextSync(tag: unknown, options: unknown): string {
    try {
      const { generator, batcher, formatter } = this.route(tag, 'string', options);
      if (generator.worksFromMemory) return batcher.takeSync(formatter) as string;
      throw generator.unfit(
        'nextSync',
        'snowflake, segment and uuid',
        'It needs Redis for each call: use next().',
      );
    } catch (error) {
      throw this.monitor.failed(error);
    }
  }

  nextMany(tag: unknown, givenCount: unknown, options: { as?: IdType } | undefined): Promise<Id[]> {
    try {
      const count = readCount(givenCount);
      const { generator, batcher, formatter, atLeast } =
        options === undefined ? this.route(tag, 'string', undefined) : this.routeAs(tag, readObject(options));
      this.checkPace(generator, count);
      return count === 0 ? Promise.resolve([]) : (batcher.take(formatter, count, atLeast) as Promise<Id[]>);
    } catch (error) {
      return Promise.reject(this.monitor.failed(error));
    }
  }

  generatorOf(tag: string): Generator {
    return this.declared.get(tag) ?? this.fallback;
  }

  close(): void {
    this.closed = true;
    this.plainRoutes.clear();
    this.lastRoute = undefined;
  }

  private routeAs(tag: unknown, { as = 'string', ...options }: { as?: IdType }): Route {
    if (as === 'string' || as === 'bigint' || as === 'number') return this.route(tag, as, options);
    throw wrongArgument('as', 'string, bigint or number', as);
  }

  private route(tag: unknown, as: IdType, options: unknown): Route {
    if (options !== undefined || as !== 'string') return this.findRoute(tag, as, options, false);
    if (tag === this.lastTag && this.lastRoute !== undefined) return this.lastRoute;
    this.lastTag = tag;
    this.lastRoute = this.plainRoutes.get(tag);
    return this.lastRoute ?? this.findRoute(tag, as, options, true);
  }

  private findRoute(givenTag: unknown, as: IdType, options: unknown, plain: boolean): Route {
    if (this.closed) throw closedError();
    const tag = readTag(givenTag);
    const generator = this.generatorOf(tag);
    const route = generator.route(tag, as, readCall(options));
    // The batcher of a counter that only the default serves can be forgotten, so its route must not be kept.
    const keep =
      givenTag === undefined ||
      this.declared.has(givenTag as string) ||
      (givenTag === tag && !generator.keyed && this.plainRoutes.size < MAX_KEPT_ROUTES);
    if (plain && keep) this.plainRoutes.set(givenTag, route);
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
