import type { DataSource, EntityMetadata, ObjectLiteral, QueryRunner, ValueTransformer } from 'typeorm';
import {
  checkCollation,
  columnKindOf,
  CONVERT,
  exact,
  isRounded,
  isStoredForm,
  STORED_FORM,
  MYSQL_COLLATION,
  needsCase,
  refuseBareNumber,
  showsText,
} from '../../entities/columns.js';
import {
  type GeneratedField,
  generatedField,
  misuse,
  refusal,
} from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import type { IdTag } from '../../options/tags.js';
import { type Builder, type Column, hookComparisons } from './internals.js';
import type { Link } from './link.js';
import { declarationOf, isMySql, type Mark, marksOf } from './marks.js';
import { mapOperands } from './operators.js';

/** Stands for the SQL type of a view's column, which has none. It is taken to hold the number or the UUID. */
const IN_VIEW = 'number';
const ID_COLUMN = Symbol.for('nestjs-idgen:column');
const BITS: Partial<Record<string, number>> = {
  tinyint: 8,
  smallint: 16,
  mediumint: 24,
  int: 32,
  integer: 32,
};
const SQL_SERVER_COLLATION =
  'SELECT collation_name AS name FROM sys.columns WHERE object_id = OBJECT_ID(@0) AND name = @1';

/** A column that is marked, or has `idTransformer`, or refers to such a column. It converts values on their way in and out. */
export class IdColumn implements ValueTransformer {
  readonly field: GeneratedField;
  /** The type of the marked column, which its foreign keys share. */
  private readonly sqlType: string;
  readonly holdsText: boolean;
  /** Set where the column was declared with `idTransformer`. */
  readonly idTag?: IdTag;
  /** Whether the app converts the values itself. */
  private readonly hasOwnTransformer: boolean;
  /** Whether nothing is decoded or encoded here: the column holds text, or the app converts it. */
  private readonly storesAsGiven: boolean;
  /** A foreign key's field may be typed otherwise than the key's. */
  private readonly hasKeysType: boolean;
  private readonly spellings = new WeakMap<object, { text: string; usual: string }>();
  /** The answer of `showsText`, for the service that gave it. */
  private known?: { ids: IdService; showsText: boolean };
  /** Whether a row was loaded before the service was made, and so without its tag's text. */
  private wasLoadedEarly = false;

  static of(column: Column): IdColumn | undefined {
    return Reflect.get(column, ID_COLUMN);
  }

  constructor(
    readonly column: Column,
    readonly mark: Mark,
    private readonly link: Link,
  ) {
    this.field = mark.field;
    this.sqlType = sqlTypeOf(link.dataSource, mark.column);
    this.holdsText = columnKindOf(this.sqlType) === 'text';
    const declaration = declarationOf(column);
    if (declaration && declaration !== column.transformer) {
      throw misuse(this.field.label, 'idTransformer() must be the only transformer of its column.');
    }
    this.idTag = declaration?.idTag;
    this.hasOwnTransformer = [column, mark.column].some(
      (each) =>
        IdColumn.of(each)?.hasOwnTransformer ?? (each.transformer !== undefined && !declarationOf(each)),
    );
    this.storesAsGiven = this.hasOwnTransformer || this.holdsText;
    this.hasKeysType = column === mark.column || declaredTypeOf(column) === CONVERT[mark.field.as];
    Object.defineProperty(column, ID_COLUMN, { value: this });
    // TypeORM loads through the last transformer first.
    column.transformer = column.transformer && !declaration ? [column.transformer, this].flat() : this;
    const hasSpellings = !this.storesAsGiven && !column.embeddedMetadata;
    hookComparisons(column, this.from.bind(this), hasSpellings ? this.usualSpelling.bind(this) : undefined);
  }

  /** Whether the column stores the number or the UUID of the text that the entity shows. */
  showsText(): boolean {
    if (this.storesAsGiven) return false;
    const { ids } = this.link;
    if (this.known?.ids !== ids) {
      const tag = ids.describe(this.field.tag);
      const sqlType =
        this.sqlType === IN_VIEW
          ? { number: 'bigint', uuid: 'uuid', text: 'text' }[tag.stored]
          : this.sqlType;
      this.known = { ids, showsText: showsText(this.field, tag, sqlType) };
      if (this.known.showsText && this.mark.column.isPrimary && this.mark.column.entityMetadata.treeType) {
        this.known = undefined;
        throw misuse(
          this.field.label,
          "TypeORM cannot convert a tree's key. Store its text in a text column.",
        );
      }
    }
    return this.known.showsText;
  }

  /** Refuses a column that does not fit its tag, or that was read before the service could give its text. */
  check(): void {
    if (!this.showsText() || !this.wasLoadedEarly) return;
    throw misuse(
      this.field.label,
      "it was read before IdGenModule had its options, and so without its tag's prefix and encoding. Inject " +
        'IdGenService where that happens. In the factory of those options, use raw SQL.',
    );
  }

  /** Refuses a text column that would take two IDs for one. Gives false if its table does not exist yet. */
  async checkCollation(runner?: QueryRunner): Promise<boolean> {
    const { column, field, sqlType } = this;
    const { dataSource, ids } = this.link;
    if (column !== this.mark.column || !needsCase(field, ids.describe(field.tag), sqlType)) return true;
    const { database, tableName, tablePath } = column.entityMetadata;
    // MySQL and SQL Server ignore case by default, so only they can say what is in force.
    let found: { name: string | null }[] = [{ name: column.collation ?? sqlType }];
    if (isMySql(dataSource)) {
      found = await dataSource.query(
        MYSQL_COLLATION,
        [database ?? null, tableName, column.databaseName],
        runner,
      );
    } else if (dataSource.options.type === 'mssql') {
      found = await dataSource.query(SQL_SERVER_COLLATION, [tablePath, column.databaseName], runner);
    }
    for (const { name } of found) checkCollation(field, name ?? 'binary');
    return found.length > 0;
  }

  /** MySQL cuts a value down to its column's size under `orIgnore`, and whenever its mode is not strict. */
  checkFit(value: unknown): void {
    const { column, sqlType } = this;
    const bits = BITS[sqlType];
    const length = sqlType.includes('char') ? Number(column.length || 255) : undefined;
    if ((!bits && !length) || !isMySql(this.link.dataSource) || typeof value === 'function') return;
    const stored = String(column.getEntityValue(column.createValueMap(value), true));
    const isTooLarge = bits && Number(stored) >= 2 ** (column.unsigned ? bits : bits - 1);
    if (isTooLarge || (length && stored.length > length && [...stored].length > length)) {
      throw refusal(this.field, `its ID is too large for its ${sqlType} column. Widen the column.`);
    }
  }

  /** As `showsText`, but never fails: until the service is made, any column may. */
  mayShowText(): boolean {
    return this.known ? this.known.showsText : this.field.as === 'string' && !this.storesAsGiven;
  }

  to(value: unknown): unknown {
    return this.hasOwnTransformer ? value : mapOperands(value, (operand) => this.store(operand, true));
  }

  /** The stored form of a value. `isUntrusted` is for the app's values, which may come straight from a request. */
  store(value: unknown, isUntrusted: boolean): unknown {
    if (typeof value === 'bigint') return String(value);
    if (typeof value !== 'string' && typeof value !== 'number') return value;
    // `save` looks for a row with an empty key, and MySQL would find the key 0.
    if (value === '') return this.storesAsGiven ? value : null;
    const text = String(value);
    if (this.field.as !== 'string' || (!this.link.service.now() && STORED_FORM.test(text))) return value;
    if (!this.showsText()) return value;
    if (!isStoredForm(this.link.ids, this.field, text)) return this.link.ids.decode(text, this.field.tag);
    if (isUntrusted) refuseBareNumber(this.link.ids, this.field);
    return value;
  }

  /**
   * Drivers give a BIGINT as a string, a bigint or a rounded number, and TypeORM takes an entity whose key
   * differs in type from the loaded one for a new entity. It also loads some values twice.
   */
  from(stored: unknown): unknown {
    exact(this.field.label, stored);
    if (typeof stored !== 'string' && typeof stored !== 'number' && typeof stored !== 'bigint') return stored;
    if (this.hasOwnTransformer) return stored;
    if (!this.link.service.now()) this.wasLoadedEarly = true;
    else if (this.field.as === 'string' && this.showsText()) {
      const text = String(stored);
      return isStoredForm(this.link.ids, this.field, text)
        ? this.link.ids.encode(text, this.field.tag)
        : text;
    }
    return this.hasKeysType ? exact(this.field.label, CONVERT[this.field.as](stored)) : stored;
  }

  /** One ID may have several texts: under an older key, or in lower case. `save` asks once for each pair of rows. */
  private usualSpelling(entity: object, text: string): string {
    if (text === '' || !this.link.service.now() || !this.showsText()) return text;
    let known = this.spellings.get(entity);
    if (known?.text !== text) {
      known = { text, usual: String(this.from(this.store(text, true))) };
      this.spellings.set(entity, known);
    }
    return known.usual;
  }
}

function declaredTypeOf({ target, propertyName }: Column): unknown {
  return (
    typeof target === 'function' &&
    Reflect.getMetadata('design:type', target.prototype as object, propertyName)
  );
}

function sqlTypeOf({ driver, options }: DataSource, column: Column): string {
  // MongoDB stores what it is given.
  if (options.type === 'mongodb') return 'text';
  if (column.entityMetadata.tableType === 'view' && declarationOf(column)) return IN_VIEW;
  return typeof column.type === 'string' ? column.type : driver.normalizeType(column);
}

/** Makes an `IdColumn` of each column that is marked, has `idTransformer`, or is a foreign key to one of those. */
export function idColumnsOf(link: Link): IdColumn[] {
  const { dataSource } = link;
  const marks = new Map<Column, Mark>(
    dataSource.entityMetadatas.flatMap(marksOf).map((mark) => [mark.column, mark]),
  );
  const generated = new Set(marks.keys());
  const columns = new Set(dataSource.entityMetadatas.flatMap(({ columns }) => columns));
  for (const column of columns) {
    const tag = declarationOf(column)?.idTag;
    if (tag === undefined || marks.has(column)) continue;
    const label = `${column.entityMetadata.name}.${column.propertyPath}`;
    marks.set(column, {
      column,
      field: generatedField({ label, property: column.propertyName, type: String }, tag, {}),
    });
  }
  return [...columns].flatMap((column) => {
    let key: Column | undefined = column;
    while (key && !marks.has(key)) key = key.referencedColumn;
    const mark = key && marks.get(key);
    if (!mark) return [];
    // A marked key is never updated. Other columns stay updatable, so that old rows can be given a number.
    if (column.isPrimary && generated.has(column)) column.isUpdate = false;
    return IdColumn.of(column) ?? new IdColumn(column, mark, link);
  });
}

/** A row of RETURNING, as its ID columns would load. */
export function loadReturned({ columns }: EntityMetadata, row: ObjectLiteral): ObjectLiteral {
  let loaded = row;
  for (const column of columns) {
    const name = column.databaseName;
    const idColumn = name in row && IdColumn.of(column);
    if (idColumn) loaded = { ...loaded, [name]: idColumn.from(row[name]) };
  }
  return loaded;
}

/** Raw results, and the keys that TypeORM selects first for a page of entities, pass through no transformer. */
export function checkRawRows(rows: ObjectLiteral[], builder: Builder, columns: readonly IdColumn[]): void {
  const others = new Set<string>();
  for (const row of rows) {
    for (const name in row) {
      if (!isRounded(row[name]) || others.has(name)) continue;
      const field = fieldBehind(name, builder.getQuery(), columns);
      if (field) exact(field.label, row[name]);
      others.add(name);
    }
  }
}

/** The field behind a result that is selected as `Order.id AS name`, `MAX(id) AS name` or `Order_id AS name`. */
function fieldBehind(name: string, sql: string, columns: readonly IdColumn[]): GeneratedField | undefined {
  const words = sql.split(/[\s,.()"`[\]]+/);
  const source = words.find((_, at) => words[at + 1] === 'AS' && words[at + 2] === name) ?? name;
  return columns.find(
    ({ holdsText, column: { databaseName, entityMetadata } }) =>
      !holdsText && `_${source}`.endsWith(`_${databaseName}`) && words.includes(entityMetadata.tableName),
  )?.field;
}
