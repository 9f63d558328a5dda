import { type ArgumentMetadata, BadRequestException, mixin, type Type } from '@nestjs/common';
import { ParseIdPipe } from 'nestjs-idgen';

/** The pipe for a tag's IDs, with a refusal in a customer's words. */
function pipeFor(tag: string, what: string): Type<ParseIdPipe> {
  return mixin(
    class extends ParseIdPipe.for(tag, { optional: true }) {
      override transform(value: unknown, about: ArgumentMetadata): string | null | undefined {
        try {
          return super.transform(value, about);
        } catch (error) {
          if (!(error instanceof BadRequestException)) throw error;
          throw new BadRequestException(`This is not ${what}. Check it for a wrong or missing character.`);
        }
      }
    },
  );
}

export const OrderIdPipe = pipeFor('order', 'an order ID');
export const OrderCodePipe = pipeFor('orderCode', 'an order code');
