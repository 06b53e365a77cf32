.class public Lshop/Cart$Item;
.super Ljava/lang/Object;
.source "Item.java"

.method public static price()V
    .registers 1
    .line 5
    const/4 v0, 3
    :again
    .line 6
    add-int/lit8 v0, v0, -1
    if-nez v0, :again
    .line 8
    return-void
.end method

.method public static native pay()V
.end method

.method public static lineless()V
    .registers 0
    nop
    return-void
.end method
