// Loads each entry named on the command line by `require` and by `import`, and prints the names that both
// give as one and the same value. Two copies of a class would be two providers to Nest.
async function main() {
  const names = {};
  for (const entry of process.argv.slice(2)) {
    const required = module.require(entry);
    const imported = await import(entry);
    names[entry] = Object.keys(required).filter((name) => required[name] === imported[name]);
  }
  console.log(JSON.stringify(names));
}

main();
