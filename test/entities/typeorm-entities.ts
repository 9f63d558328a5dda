import { GeneratedId } from 'nestjs-idgen';
import * as orm from 'typeorm';

const { Column, Entity, PrimaryColumn } = orm;

abstract class Keyed {
  @PrimaryColumn('bigint') @GeneratedId('order') id: string;
}

@Entity()
export class Label extends Keyed {}

@Entity('orders')
export class Order extends Keyed {
  @Column({ unique: true }) sku: string;
  @Column({ default: '' }) note: string;
  @Column({ nullable: true }) @GeneratedId('ticket') ticket: string;
  @orm.OneToMany(() => Line, (line) => line.order, { cascade: true }) lines: any;
  @orm.ManyToMany(() => Label, { cascade: true }) @orm.JoinTable() labels: any;
  @orm.ManyToMany(() => Wide, { cascade: true }) @orm.JoinTable() wides: any;
  @orm.ManyToOne(() => Wide, { cascade: true }) wide: any;
}

@Entity()
export class Line extends Keyed {
  @orm.ManyToOne(() => Order, (order) => order.lines, { cascade: ['insert'], nullable: false }) order: any;
}

@Entity()
export class Wide {
  @PrimaryColumn('bigint') @GeneratedId() id: bigint;
  @Column({ unique: true }) sku: string;
  @Column({ transformer: { to: (code) => code && `#${code}`, from: (code) => code.slice(1) } })
  @GeneratedId()
  code: string;
}

/** Keys in no order, and a column that TypeORM reads back. */
@Entity()
export class Scattered {
  @PrimaryColumn() @GeneratedId('random') id: string;
  @Column() sku: string;
  @orm.CreateDateColumn() created: Date;
}

class Paper {
  @Column() @GeneratedId('order') reference: string;
}

@Entity()
@orm.TableInheritance({ column: { type: 'varchar', name: 'kind' } })
export class Bill extends Keyed {
  @Column(() => Paper) paper: Paper;
  @Column() branch: string;

  @orm.BeforeInsert() defaultBranch() {
    this.branch ??= 'main';
  }
}

@orm.ChildEntity()
export class Invoice extends Bill {
  @Column() @GeneratedId('invoice', { scope: (invoice) => invoice.branch }) number: string;
}

@Entity()
export class Plain {
  @orm.PrimaryGeneratedColumn() id: number;
  @Column({ unique: true }) sku: string;
  @Column() note: string;
}

const upperCase = { to: (text) => text?.toUpperCase(), from: (text) => text };

@Entity()
export class Shop extends Keyed {
  @Column({ transformer: upperCase }) code: string;
}

@Entity()
export class Receipt extends Keyed {
  @Column({ transformer: upperCase, default: 'HQ' }) branch: string;
  @Column() @GeneratedId('invoice', { scope: (receipt) => receipt.branch }) number: string;
  @orm.ManyToOne(() => Shop, { cascade: ['insert'] }) shop: any;
  @Column() @GeneratedId('ticket', { scope: (receipt) => receipt.shop.id }) position: number;
  @Column() @GeneratedId('ticket', { scope: (receipt) => receipt.shop.code }) inShop: number;
  movesTo?: string;

  @orm.BeforeInsert() async move() {
    await new Promise((resolve) => setTimeout(resolve, 5));
    this.branch = this.movesTo ?? this.branch;
  }
}

export const entities = [Label, Order, Line, Wide, Scattered, Bill, Invoice, Plain, Shop, Receipt];
