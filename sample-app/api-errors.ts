import { ApiProperty, ApiPropertyOptional, ApiResponse } from '@nestjs/swagger';

class ErrorReply {
  @ApiProperty() statusCode!: number;
  @ApiProperty() error!: string;
  @ApiProperty({
    description: 'What is wrong',
    oneOf: [{ type: 'string' }, { type: 'array', items: { type: 'string' } }],
  })
  message!: string | string[];
  @ApiPropertyOptional({ description: 'The field of a series that must change' }) field?: string;
}

/** Documents an error status of a route, or of every route of a controller. */
export function ApiError(status: number, description: string): MethodDecorator & ClassDecorator {
  return ApiResponse({ status, description, type: ErrorReply });
}
