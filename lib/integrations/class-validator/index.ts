import { Inject, Injectable } from '@nestjs/common';
import { Transform } from 'class-transformer';
import type { TransformFnParams } from 'class-transformer';
import { buildMessage, registerDecorator, ValidatorConstraint } from 'class-validator';
import type { ValidationArguments, ValidationOptions, ValidatorConstraintInterface } from 'class-validator';
import { IdGenError } from '../../errors.js';
import { IdGenService } from '../../nest/id-gen.service.js';
import { readClientId } from '../../nest/parse-id.pipe.js';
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
}

/** `enableImplicitConversion` would turn a JSON number, already rounded, into the text of another valid ID. */
function keepNumbers({ obj, key, value }: TransformFnParams): unknown {
  const sent: unknown = obj[key];
  return [sent].flat().some((item) => typeof item === 'number') ? sent : value;
}

/** Checks that a DTO field is the exact text of a well-formed ID of the tag. */
export function IsId(tag?: IdTag, options?: ValidationOptions): PropertyDecorator {
  const message = buildMessage(
    (each) => `${each}$property must be a well-formed ID, sent as a string`,
    options,
  );
  return (prototype, property) => {
    Transform(keepNumbers, { toClassOnly: true })(prototype, property);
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
