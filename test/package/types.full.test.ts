import ts from 'typescript';
import { compile } from '../docs/compiler.js';
import { entries } from './workspace.js';

const { program, sources } = compile(entries.map((entry) => `export * from '${entry}';`));
const checker = program.getTypeChecker();

const resolve = (symbol: ts.Symbol) =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
const exportsOf = (file: ts.SourceFile) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(file)!).map(resolve);
const exported = new Set(sources.flatMap(exportsOf));

const isOurs = (symbol?: ts.Symbol) =>
  symbol?.declarations?.some((node) =>
    /^(?!.*node_modules).*\/dist\/esm\//.test(node.getSourceFile().fileName),
  );

const NAMED =
  ts.SymbolFlags.Class | ts.SymbolFlags.Interface | ts.SymbolFlags.TypeAlias | ts.SymbolFlags.Enum;

/** The compiler writes out an alias that its file keeps to itself, and needs no name for it. */
function needsName(symbol: ts.Symbol) {
  const isLocal = !(ts.getCombinedModifierFlags(symbol.declarations![0]) & ts.ModifierFlags.Export);
  return symbol.flags & NAMED && !(symbol.flags & ts.SymbolFlags.TypeAlias && isLocal);
}

function isPublic(member: ts.Symbol) {
  const node = member.valueDeclaration;
  if (member.getJsDocTags().some(({ name }) => name === 'internal')) return false;
  return !node || !(ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier);
}

/** The types that an app can get hold of through this one, each with the way there. Nest calls the constructors. */
function* partsOf(type: ts.Type): Generator<[string, ts.Type]> {
  const isReference = (type as ts.ObjectType).objectFlags & ts.ObjectFlags.Reference;
  const inner = [
    ...(type.aliasTypeArguments ?? []),
    ...(type.isUnionOrIntersection() ? type.types : []),
    ...(type.flags & ts.TypeFlags.Object && isReference
      ? checker.getTypeArguments(type as ts.TypeReference)
      : []),
    ...checker.getIndexInfosOfType(type).map((index) => index.type),
  ];
  for (const part of inner) yield ['', part];
  for (const member of type.getProperties().filter((member) => isOurs(member) && isPublic(member))) {
    yield [`.${member.name}`, checker.getTypeOfSymbol(member)];
  }
  for (const signature of isOurs(type.symbol) ? type.getCallSignatures() : []) {
    yield ['()', signature.getReturnType()];
    for (const parameter of signature.parameters)
      yield [`(${parameter.name})`, checker.getTypeOfSymbol(parameter)];
  }
}

// An app that compiles with `declaration: true` must be able to name each of them, or it gets error TS2883.
it('exports every named type of a public signature', () => {
  const queue = [...exported].flatMap((symbol) =>
    [checker.getTypeOfSymbol(symbol), checker.getDeclaredTypeOfSymbol(symbol)].map((type) => ({
      way: symbol.name,
      type,
    })),
  );
  const seen = new Set<ts.Type>();
  const hidden: string[] = [];
  for (const { way, type } of queue) {
    if (seen.has(type)) continue;
    seen.add(type);
    const name = type.aliasSymbol ?? type.symbol;
    if (isOurs(name) && needsName(name) && !exported.has(name)) hidden.push(`${name.name}, in ${way}`);
    else for (const [step, part] of partsOf(type)) queue.push({ way: way + step, type: part });
  }
  expect(seen.size).toBeGreaterThan(200);
  expect(hidden).toEqual([]);
});
