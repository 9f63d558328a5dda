import { Controller, Get, Module, Param, Post } from '@nestjs/common';
import { IdGenModule, IdGenService, ParseIdPipe } from 'nestjs-idgen';
import { sqlLedger } from 'nestjs-idgen/sql';

@Controller('invoices')
export class InvoicesController {
  constructor(private readonly ids: IdGenService) {}

  @Post()
  create() {
    return this.ids.next('invoice');
  }

  @Get(':id')
  find(@Param('id', ParseIdPipe.for('invoice')) id: string) {
    return id;
  }
}

@Module({
  imports: [
    IdGenModule.forRootAsync({
      useFactory: () => ({
        redis: process.env.INVOICES_REDIS_URL!,
        ledger: sqlLedger(process.env.INVOICES_DATABASE_URL!),
        fallback: 'ledger',
        generators: { invoice: { strategy: 'serial', pattern: 'INV-{seq:4}' } },
      }),
    }),
  ],
  controllers: [InvoicesController],
})
export class InvoicesModule {}
