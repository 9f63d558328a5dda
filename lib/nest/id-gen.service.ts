import { Inject, Injectable } from '@nestjs/common';
import { IdGen } from '../core/id-gen.js';
import type { Runtime } from '../core/runtime.js';
import { RUNTIME } from './tokens.js';

/** Issues and reads IDs. Every failure is an `IdGenError`. */
@Injectable()
export class IdGenService extends IdGen {
  constructor(@Inject(RUNTIME) runtime: Runtime) {
    super(runtime);
  }
}
