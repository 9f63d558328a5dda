// A decorator runs before any app has its options. So it only names the tag, and `describeIds` fills in the rest.
import type { INestApplicationContext } from '@nestjs/common';
import { ApiParam, ApiProperty, ApiQuery, type OpenAPIObject } from '@nestjs/swagger';
import type { Runtime } from '../../core/runtime.js';
import { maxItemsOf } from '../../nest/parse-id.pipe.js';
import { RUNTIME } from '../../nest/tokens.js';
import { readTag } from '../../options/call.js';
import type { IdTag } from '../../options/tags.js';
import { schemaOf } from './schema.js';

export interface ApiIdOptions {
  /** On a handler: the name of the path parameter that holds the ID. */
  param?: string;
  /** On a handler: the name of the query parameter. */
  query?: string;
  /** An array of IDs. */
  list?: boolean;
  /** For a list. A parameter has the default of `ParseIdPipe`, and a field has none. */
  maxItems?: number | string;
  optional?: boolean;
  description?: string;
}

/** Begins the `format` that names a tag. */
const FORMAT = 'idgen:';

/** Shows a DTO's field, or a parameter of a handler, as an ID of the tag. */
export function ApiId(tag?: IdTag, options: ApiIdOptions = {}): PropertyDecorator & MethodDecorator {
  const { param, query, list, optional, description } = options;
  const id = { type: 'string', format: FORMAT + readTag(tag) } as const;
  const hasLimit = (param ?? query ?? options.maxItems) !== undefined;
  const schema = list
    ? ({ type: 'array', items: id, ...(hasLimit && { maxItems: maxItemsOf(options) }) } as const)
    : id;
  const facts = { required: !optional, description };
  if (param !== undefined)
    return ApiParam({ name: param, schema, ...facts }) as PropertyDecorator & MethodDecorator;
  if (query !== undefined)
    return ApiQuery({ name: query, schema, ...facts }) as PropertyDecorator & MethodDecorator;
  return ApiProperty({ ...schema, ...facts }) as PropertyDecorator & MethodDecorator;
}

/** A copy of the document, in which each `@ApiId()` has its tag's pattern and an example. It issues no ID. */
export function describeIds(app: INestApplicationContext, document: OpenAPIObject): OpenAPIObject {
  const { inspector } = app.get<Runtime>(RUNTIME);
  const describe = (_key: string, part: unknown): unknown => {
    const { format, ...rest } = Object(part) === part ? (part as { format?: unknown }) : {};
    if (typeof format !== 'string' || !format.startsWith(FORMAT)) return part;
    return { ...schemaOf(inspector.formatOf(format.slice(FORMAT.length))), ...rest };
  };
  return JSON.parse(JSON.stringify(document, describe));
}
