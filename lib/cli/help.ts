export const HELP = `Usage: idgen <command> [options]

  idgen parse [id...]    Show the time, shard, host and sequence of IDs. Needs no Redis.
                         With no IDs, reads standard input, one ID a line.
  idgen encode [n...]    Turn what a column stores into a tag's IDs, and back. Both need
  idgen decode [id...]   --tag and --config, and read standard input as parse does.
  idgen next [tag]       Issue IDs, as an app with the same options would.
  idgen doctor           Check each Redis host: version, permissions, stored layout,
                         clock skew and years left. Changes no key.

For every command:
  --config <file>        The module's options, as JSON
  --layout <name>        default, unix, twitter or safe-integer
  --json                 One JSON object a line
  -h, --help             This text

For parse, encode and decode:
  --tag <tag>            The tag of the IDs, where no prefix tells it

For next and doctor:
  --redis <url>          Once for each host, in the app's order (else the file's, else REDIS_URL)
  --first-host <n>       The host number of the first Redis (default: 0)
  --ledger <url|redis>   The app's ledger
  --namespace <name>     (default: idgen)
  --timeout-ms <ms>      (default: 5000)

For next:
  -n, --count <n>        How many, up to 1000000 (default: 1)
  --scope <name>, --partition <n>, --at-least <n>, --date <date>, --time-zone <zone>, --value <name=text>
                         As the options of next()

Exit codes: 0 done; 1 an ID, a check or a store failed; 2 wrong usage or options.
`;
