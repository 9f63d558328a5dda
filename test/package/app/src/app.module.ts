import { Injectable, Module } from '@nestjs/common';
import { GeneratedId, IdGenModule, IdGenService } from 'nestjs-idgen';

declare module 'nestjs-idgen' {
  interface IdGenTags {
    order: true;
    event: true;
    invoice: true;
  }
}

export class Order {
  @GeneratedId('order')
  id: string;
}

@Injectable()
export class OrdersService {
  constructor(private readonly ids: IdGenService) {}

  create(): Promise<Order> {
    return this.ids.assign(new Order());
  }

  /** Never called: under `declaration: true`, it compiles only while the app can name these types. */
  async status() {
    return { layout: this.ids.layout, hosts: (await this.ids.health()).hosts, parsed: this.ids.parseId('1') };
  }

  /** Never called: it compiles only while the package's types reach this app. */
  async misuse(): Promise<number> {
    // @ts-expect-error The tag is not declared.
    await this.ids.next('odrer');
    // @ts-expect-error An ID is a string.
    return this.ids.next('order');
  }
}

@Module({
  imports: [
    IdGenModule.forRootAsync({
      useFactory: () => ({
        redis: process.env.REDIS_URL!,
        generators: { event: { strategy: 'snowflake' } },
      }),
    }),
  ],
  providers: [OrdersService],
})
export class AppModule {}
