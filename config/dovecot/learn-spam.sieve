# Runs when a user moves a message into Junk.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.user" "*" {
    pipe :copy "learn" ["spam", "${1}"];
}
