export const HELP = `Usage: idgen <command> [options]

These need no server. With no arguments they read standard input, one a line.
  idgen parse [id...]          Show the time, shard, host and sequence of IDs
  idgen encode [stored...]     Turn what a column stores into a tag's IDs
  idgen decode [id...]         Turn a tag's IDs into what a column stores

These connect, as an app with the same options would.
  idgen next [tag]             Issue IDs
  idgen peek [tag]             Show a counter's next ID, and take nothing
  idgen raise <tag> <number>   Mark a counter's numbers as used, up to this one
  idgen counters [tag]         List a tag's scopes and periods
  idgen audit <tag> [file]     Find the missing, repeated and foreign numbers in a column
  idgen forget <tag>           Show the counters of a --scope. With --yes, erase it.
  idgen unpin <tag>            Show what is remembered of a tag. With --yes, drop it.
  idgen sql                    Print PostgreSQL's idgen_next(), and keep a host number for it
  idgen doctor                 Check Redis and the ledger. Changes nothing.

For every command:
  --config <file>        The module's options, as JSON or JSON5
  --layout <name>        default, unix, twitter or safe-integer
  --json                 One JSON object a line
  -h, --help             This text

For parse, encode and decode:
  --tag <tag>            The tag of the IDs. For parse, a prefix also tells it.

For the commands that connect:
  --redis <url>          Once for each host, in the app's order (else the file's, else REDIS_URL)
  --ledger <url|redis>   The app's ledger
  --first-host <n>       (default: 0)
  --namespace <name>     (default: idgen)
  --timeout-ms <ms>      (default: 5000)

For next, peek, raise, counters and audit:
  --scope <name>         The tenant or branch
  --series <json>        Its own settings: '{"pattern":"A-{seq}"}'

For next, peek and raise:
  --date <date>, --time-zone <zone>
                         Which period

For audit, which reads standard input if it has no file:
  --column <name|n>      Which column of a table
  --date <date>          Only the period of this date
  --from <number>        The first number that is expected

For next and peek:
  --value <name=text>    Once for each value of the pattern

For next:
  -n, --count <n>        How many, up to 1000000 (default: 1)
  --partition <n>, --at-least <n>
                         As the options of next()

Exit codes: 0 done; 1 an ID, an audit, a check or a store failed; 2 wrong usage or options.
`;
