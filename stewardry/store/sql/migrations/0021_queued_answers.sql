-- Answers that no worker took in time, and that Temporal keeps as signals. These rows only tell people of them.
create table stewardry.queued_answers (
    task uuid not null,
    item text not null,
    delivery text not null,
    action text not null,
    sender text,
    sent_at timestamptz not null,
    -- The task's last event before it was sent.
    after_seq integer not null,
    primary key (task, item, delivery),
    foreign key (task, item) references stewardry.items on delete cascade
);
