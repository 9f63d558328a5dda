import { ApiProperty, ApiResponse } from '@nestjs/swagger';

class ErrorReply {
  @ApiProperty() statusCode!: number;
  @ApiProperty() error!: string;
  @ApiProperty({
    description: 'What is wrong',
    oneOf: [{ type: 'string' }, { type: 'array', items: { type: 'string' } }],
  })
  message!: string | string[];
}

/** Documents an error status of a route, or of every route of a controller. */
export function ApiError(status: number, description: string): MethodDecorator & ClassDecorator {
  return ApiResponse({ status, description, type: ErrorReply });
}
