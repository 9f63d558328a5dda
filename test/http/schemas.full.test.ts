import { ApolloDriver } from '@nestjs/apollo';
import { Body, Controller, Param, Put } from '@nestjs/common';
import {
  Args,
  Field,
  GraphQLModule,
  GraphQLSchemaHost,
  ID as GraphQLId,
  InputType,
  Mutation,
  ObjectType,
  Query,
  Resolver,
} from '@nestjs/graphql';
import { ApiOkResponse, ApiProperty, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { useContainer } from 'class-validator';
import { GeneratedId, IdGenService, ParseIdPipe } from 'nestjs-idgen';
import { IsId, IsIdConstraint } from 'nestjs-idgen/class-validator';
import { ID, PLATFORMS, serve, type Served } from './app.js';

@ObjectType()
class Parcel {
  @ApiProperty()
  @Field(() => GraphQLId)
  @GeneratedId()
  id: string;
}

@InputType()
class Shipment {
  @ApiProperty()
  @Field()
  @IsId()
  parcelId: string;
}

@Controller('parcels')
class ParcelsController {
  @Put(':id')
  @ApiOkResponse({ type: Parcel })
  ship(@Param('id', ParseIdPipe.for('order')) id: string, @Body() shipment: Shipment) {
    return { id, shipment };
  }
}

@Resolver()
class ParcelsResolver {
  constructor(private readonly ids: IdGenService) {}

  @Query(() => Parcel)
  parcel(@Args('id', ParseIdPipe) id: string) {
    return { id };
  }

  @Query(() => Parcel)
  byScalar(@Args('id', { type: () => GraphQLId }, ParseIdPipe) id: string) {
    return { id };
  }

  @Mutation(() => Parcel)
  pack() {
    return this.ids.assign(new Parcel());
  }

  @Mutation(() => Parcel)
  ship(@Args('shipment') { parcelId }: Shipment) {
    return { id: parcelId };
  }
}

it.each(PLATFORMS)('Swagger shows IDs as strings on %s', async (platform) => {
  const { app } = await serve(platform, { controllers: [ParcelsController] });
  const { paths, components }: any = SwaggerModule.createDocument(app, new DocumentBuilder().build());
  await app.close();
  expect(paths['/parcels/{id}'].put.parameters).toMatchObject([{ name: 'id', schema: { type: 'string' } }]);
  expect(components.schemas.Parcel.properties).toEqual({ id: { type: 'string' } });
  expect(components.schemas.Shipment.properties).toEqual({ parcelId: { type: 'string' } });
});

describe('GraphQL', () => {
  let served: Served;

  /** The variable is given as JSON text, so that a number arrives with all its digits. */
  async function ask(query: string, json = 'null') {
    const body = `{"query":${JSON.stringify(query)},"variables":{"id":${json}}}`;
    return (await served.http.post('/graphql').type('json').send(body)).body;
  }

  beforeAll(async () => {
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
    served = await serve(
      'express',
      { imports, providers: [ParcelsResolver, IsIdConstraint] },
      { transform: true },
    );
    useContainer(served.app, { fallbackOnErrors: true });
  });
  afterAll(() => served.app.close());

  it('shows and sends IDs as strings', async () => {
    const { schema }: any = served.app.get(GraphQLSchemaHost);
    expect(String(schema.getQueryType().getFields().parcel.args[0].type)).toBe('String!');
    expect(String(schema.getType('Shipment').getFields().parcelId.type)).toBe('String!');
    expect((await ask('mutation { pack { id } }')).data.pack.id).toMatch(/^\d{19}$/);
  });

  it.each([
    ['an argument', 'query ($id: String!) { found: parcel(id: $id) { id } }'],
    ['an input field', 'mutation ($id: String!) { found: ship(shipment: { parcelId: $id }) { id } }'],
  ])('keeps %s exact, and refuses a number or other text', async (_, query) => {
    expect(await ask(query, `"${ID}"`)).toEqual({ data: { found: { id: ID } } });
    expect((await ask(query, ID)).errors).toMatchObject([{ extensions: { code: 'BAD_USER_INPUT' } }]);
    expect((await ask(query, '"12x"')).errors).toMatchObject([{ extensions: { code: 'BAD_REQUEST' } }]);
  });

  it('rounds a number in its own ID scalar, which is why the manual takes String for input', async () => {
    const { data } = await ask('query ($id: ID!) { byScalar(id: $id) { id } }', ID);
    expect(data.byScalar.id).toBe('1589069132723232800');
  });
});
