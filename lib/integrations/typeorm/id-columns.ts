import type { DataSource, ObjectLiteral, ValueTransformer } from 'typeorm';
import { columnKindOf, showsText } from '../../entities/columns.js';
import { type GeneratedField, misuse } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { IdGenError } from '../../errors.js';
import { type Column, isMySql, type Mark, marksOf } from './marks.js';
import { mapOperands } from './operators.js';
import { exact } from './rounding.js';
import { wrap } from './wrap.js';

const CONVERT = { string: String, bigint: BigInt, number: Number };
const STORED_FORM = /^(?:0|[1-9]\d{0,18}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/i;
const ID_COLUMN = Symbol.for('nestjs-idgen:column');

/** A marked column, or a foreign key that refers to one. It converts values on their way in and out. */
export class IdColumn implements ValueTransformer {
  readonly field: GeneratedField;
  /** The type of the marked column, which its foreign keys share. */
  readonly sqlType: string;
  readonly isInMySql: boolean;
  /** Whether the app converts the values itself. */
  private readonly hasOwnTransformer: boolean;
  private readonly storesAsGiven: boolean;
  private readonly spellings = new WeakMap<object, { text: string; usual: string }>();
  private known?: { ids: IdService; showsText: boolean };
  private wasLoadedEarly = false;

  static of(column: Column): IdColumn | undefined {
    return Reflect.get(column, ID_COLUMN);
  }

  constructor(
    readonly column: Column,
    readonly mark: Mark,
    private readonly service: () => IdService | undefined,
    private readonly notReady: () => never,
    dataSource: DataSource,
  ) {
    this.field = mark.field;
    this.isInMySql = isMySql(dataSource);
    this.sqlType = sqlTypeOf(dataSource, mark.column);
    this.hasOwnTransformer = [column, mark.column].some(
      (each) => IdColumn.of(each)?.hasOwnTransformer ?? each.transformer !== undefined,
    );
    this.storesAsGiven = this.hasOwnTransformer || columnKindOf(this.sqlType) === 'text';
    Object.defineProperty(column, ID_COLUMN, { value: this });
    // TypeORM loads through the last transformer first.
    column.transformer = column.transformer ? [column.transformer, this].flat() : this;
    if (this.hasOwnTransformer) return;
    // TypeORM 0.3 compares entities with raw rows under `relationLoadStrategy: 'query'`.
    wrap(column, 'compareEntityValue', (_, [entity, value]: [object, unknown], run) =>
      run(entity, this.from(value)),
    );
    if (this.storesAsGiven || column.embeddedMetadata) return;
    // `save` matches objects with loaded rows by these maps, and would take another spelling for a new row.
    wrap(
      column,
      'getEntityValueMap',
      (_, args: [object], run: (entity: object) => ObjectLiteral | undefined) => {
        const map = run(...args);
        const text: unknown = map?.[column.propertyName];
        if (map && typeof text === 'string') map[column.propertyName] = this.usualSpelling(args[0], text);
        return map;
      },
    );
  }

  /** Whether the column stores the number or the UUID of the text that the entity shows. */
  showsText(): boolean {
    if (this.storesAsGiven) return false;
    const ids = this.ids();
    if (this.known?.ids !== ids) {
      this.known = { ids, showsText: showsText(this.field, ids.describe(this.field.tag), this.sqlType) };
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

  /** Refuses a column that does not fit its tag, or that has shown its stored form in place of the text. */
  check(): void {
    if (!this.showsText() || !this.wasLoadedEarly) return;
    throw misuse(
      this.field.label,
      "it was read before IdGenModule had its options, and so without its tag's prefix and encoding. Inject " +
        'IdGenService where that happens. In the factory of those options, use raw SQL.',
    );
  }

  /** As `showsText`, but never fails: until the service is made, any column may. */
  mayShowText(): boolean {
    return this.known ? this.known.showsText : this.field.as === 'string' && !this.storesAsGiven;
  }

  to(value: unknown): unknown {
    return this.hasOwnTransformer ? value : mapOperands(value, (operand) => this.store(operand, true));
  }

  /** The stored form of a value. `isUntrusted` is for values that may come straight from a request. */
  store(value: unknown, isUntrusted = false): unknown {
    if (typeof value === 'bigint') return this.hasOwnTransformer ? value : String(value);
    if (typeof value !== 'string' && typeof value !== 'number') return value;
    // `save` looks for a row with an empty key, and MySQL would find the key 0.
    if (value === '') return this.storesAsGiven ? value : null;
    const text = String(value);
    if (this.field.as !== 'string' || (!this.service() && STORED_FORM.test(text))) return value;
    if (!this.showsText()) return value;
    if (!this.isStoredForm(text)) return this.ids().decode(text, this.field.tag);
    // If the number found a row, anyone could count through the rows that opaque IDs are there to hide.
    if (!isUntrusted || this.ids().describe(this.field.tag).encoding !== 'opaque') return value;
    throw new IdGenError(
      'INVALID_ID',
      `${this.field.label} takes an opaque ID's text, and converts it itself. Leave { stored: true } off ` +
        'ParseIdPipe, or give a number that you trust as a bigint.',
      { field: this.field.label },
    );
  }

  /**
   * Drivers give a BIGINT as a string, a bigint or a rounded number, and TypeORM takes an entity whose key
   * differs in type from the loaded one for a new entity. It also loads some values twice.
   */
  from(stored: unknown): unknown {
    exact(this.field, stored);
    if (typeof stored !== 'string' && typeof stored !== 'number' && typeof stored !== 'bigint') return stored;
    if (this.hasOwnTransformer) return stored;
    if (!this.service()) this.wasLoadedEarly = true;
    else if (this.field.as === 'string' && this.showsText()) {
      const text = String(stored);
      return this.isStoredForm(text) ? this.ids().encode(text, this.field.tag) : text;
    }
    // A foreign key's field may be typed otherwise than the key's.
    return this.column === this.mark.column ? exact(this.field, CONVERT[this.field.as](stored)) : stored;
  }

  /**
   * With no prefix, a base32 or base62 text can be all digits. Read as text it is above 10^17, which only a timed
   * ID reaches. Read as a number it is below 10^13, which only a counter is.
   */
  private isStoredForm(text: string): boolean {
    if (!STORED_FORM.test(text)) return false;
    if (text.length !== 11 && text.length !== 13) return true;
    const { prefix, encoding, strategy } = this.ids().describe(this.field.tag);
    const couldBeText = !prefix && encoding === (text.length === 11 ? 'base62' : 'base32');
    return !couldBeText || strategy === 'counter' || strategy === 'segment';
  }

  /** One ID may have several texts: under an older key, or in lower case. `save` asks once for each pair of rows. */
  private usualSpelling(entity: object, text: string): string {
    if (text === '' || !this.service() || !this.showsText()) return text;
    let known = this.spellings.get(entity);
    if (known?.text !== text) {
      known = { text, usual: String(this.from(this.store(text, true))) };
      this.spellings.set(entity, known);
    }
    return known.usual;
  }

  private ids(): IdService {
    return this.service() ?? this.notReady();
  }
}

function sqlTypeOf({ driver, options }: DataSource, column: Column): string {
  // MongoDB stores what it is given.
  if (options.type === 'mongodb') return 'text';
  return typeof column.type === 'string' ? column.type : driver.normalizeType(column);
}

export function idColumnsOf(
  dataSource: DataSource,
  service: () => IdService | undefined,
  notReady: () => never,
): IdColumn[] {
  const marks = new Map(dataSource.entityMetadatas.flatMap(marksOf).map((mark) => [mark.column, mark]));
  const columns = new Set(dataSource.entityMetadatas.flatMap(({ columns }) => columns));
  return [...columns].flatMap((column) => {
    let key: Column | undefined = column;
    while (key && !marks.has(key)) key = key.referencedColumn;
    const mark = key && marks.get(key);
    if (!mark) return [];
    // Other columns stay updatable, so that old rows can be given a number.
    if (column === key && column.isPrimary) column.isUpdate = false;
    return IdColumn.of(column) ?? new IdColumn(column, mark, service, notReady, dataSource);
  });
}
