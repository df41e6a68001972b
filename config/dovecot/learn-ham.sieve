# Runs when a user moves a message out of Junk.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

# Emptying Junk moves its messages to the bin, which says nothing good of them.
# Add the names that your users' mail programs give it.
if environment :matches "imap.mailbox" ["*Trash*", "*Deleted*", "Bin", "*Junk*", "*Spam*",
        "*Papierkorb*", "*Gel*schte*", "*Corbeille*", "*Papelera*", "*Cestino*", "*Prullenbak*"] {
    stop;
}
if environment :matches "imap.user" "*" {
    pipe :copy "learn" ["ham", "${1}"];
}
