import { Body, Controller, Get, Param, Put, Query } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { ApiError } from '../api-errors.js';
import { Audit, CompanyParam, Preview, Series } from './companies.dto.js';
import { CompaniesService } from './companies.service.js';
import { Company } from './company.entity.js';

@Controller('companies/:company')
@ApiError(400, 'The request is malformed')
@ApiError(503, 'Redis or the database is away')
export class CompaniesController {
  constructor(private readonly companies: CompaniesService) {}

  @Put()
  @ApiOperation({ summary: 'Add a company, or change its series' })
  @ApiOkResponse({ type: Company })
  @ApiError(422, 'The series is refused, and the message says what to change')
  store(@Param() { company }: CompanyParam, @Body() series: Series): Promise<Company> {
    return this.companies.store(company, series);
  }

  @Get()
  @ApiOperation({ summary: 'Read a company' })
  @ApiOkResponse({ type: Company })
  @ApiError(404, 'There is no such company')
  read(@Param() { company }: CompanyParam): Promise<Company> {
    return this.companies.read(company);
  }

  @Get('preview')
  @ApiOperation({ summary: 'See the next invoice number that a series would give' })
  @ApiOkResponse({ type: Preview })
  @ApiError(422, 'The series is refused, and the message says what to change')
  async preview(@Param() { company }: CompanyParam, @Query() series: Series): Promise<Preview> {
    return { next: await this.companies.preview(company, series) };
  }

  @Get('audit')
  @ApiOperation({ summary: "Look for gaps and repeats in a company's invoice numbers" })
  @ApiOkResponse({ type: Audit })
  @ApiError(404, 'There is no such company')
  audit(@Param() { company }: CompanyParam): Promise<Audit> {
    return this.companies.audit(company);
  }
}
