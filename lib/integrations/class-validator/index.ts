import { Inject, Injectable } from '@nestjs/common';
import { Transform } from 'class-transformer';
import type { TransformFnParams } from 'class-transformer';
import { buildMessage, getFromContainer, registerDecorator, ValidatorConstraint } from 'class-validator';
import type { ValidationArguments, ValidationOptions, ValidatorConstraintInterface } from 'class-validator';
import { IdGenError } from '../../errors.js';
import { IdGenService } from '../../nest/id-gen.service.js';
import { problemWith, readClientId } from '../../nest/parse-id.pipe.js';
import type { IdTag } from '../../options/tags.js';

/** The check behind `@IsId()`. List it in a module's `providers`, and call class-validator's `useContainer`. */
@Injectable()
@ValidatorConstraint({ name: 'isId' })
export class IsIdConstraint implements ValidatorConstraintInterface {
  constructor(@Inject(IdGenService) private readonly ids: IdGenService | undefined) {}

  validate(value: unknown, { constraints, targetName, property }: ValidationArguments): boolean {
    if (!this.ids) {
      const field = `${targetName}.${property}`;
      throw new IdGenError(
        'NOT_READY',
        `@IsId() on ${field} cannot reach IdGenService. Add IsIdConstraint to a module's providers, and call ` +
          "class-validator's useContainer(app.select(AppModule), { fallbackOnErrors: true }) at boot.",
        { field },
      );
    }
    const tag: IdTag | undefined = constraints[0];
    // A validator cannot rewrite its field, and another spelling of an ID would match no stored row.
    return value !== undefined && readClientId(this.ids, value, tag) === value;
  }

  /** @internal A code that a person has typed, as it was issued. Any other value stays as it is. */
  respell(value: unknown, tag: IdTag | undefined): unknown {
    // A mock of the service may have no `describe`.
    if (this.ids?.describe?.(tag)?.strategy !== 'code') return value;
    const { ids } = this;
    const respellOne = (item: unknown): unknown => readClientId(ids, item, tag) ?? item;
    return Array.isArray(value) ? value.map(respellOne) : respellOne(value);
  }
}

function transform({ obj, key, value }: TransformFnParams, tag: IdTag | undefined): unknown {
  const sent: unknown = obj[key];
  // `enableImplicitConversion` would turn a JSON number, already rounded, into the text of another valid ID.
  if ([sent].flat().some((item) => typeof item === 'number')) return sent;
  const issued = getFromContainer(IsIdConstraint).respell(value, tag);
  // Without its option `transform`, a ValidationPipe checks the instance, and hands the handler the plain object.
  return issued !== value && Reflect.set(obj, key, issued) ? issued : value;
}

/** Checks that a DTO field is the exact text of a well-formed ID of the tag. A typed code is first rewritten to that. */
export function IsId(tag?: IdTag, options?: ValidationOptions): PropertyDecorator {
  const message = buildMessage(
    (each, given) => `${each}$property ${problemWith(each ? [given?.value].flat() : [given?.value], tag)}`,
    options,
  );
  return (prototype, property) => {
    Transform((params) => transform(params, tag), { toClassOnly: true })(prototype, property);
    registerDecorator({
      name: 'isId',
      target: prototype.constructor,
      propertyName: String(property),
      constraints: [tag],
      options: { message, ...options },
      validator: IsIdConstraint,
    });
  };
}
